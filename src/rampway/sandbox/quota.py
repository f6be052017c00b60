"""Per-minute request quotas."""

from rampway.sandbox.wire import ApiError


class Quota:
    def __init__(self, api: str, name: str, per_minute: int) -> None:
        self._api, self._name, self._limit = f"{api}.googleapis.com", name, per_minute
        self._spent: dict[str, tuple[float, int]] = {}

    def spend(self, consumer: str, now: float) -> None:
        minute, spent = self._spent.get(consumer, (0, 0))
        spent = spent + 1 if minute == now // 60 else 1
        self._spent[consumer] = (now // 60, spent)
        if spent > self._limit:
            info = {
                "@type": "type.googleapis.com/google.rpc.ErrorInfo",
                "reason": "RATE_LIMIT_EXCEEDED",
                "domain": "googleapis.com",
                "metadata": {"service": self._api, "quota_limit_value": str(self._limit)},
            }
            raise ApiError(
                "RESOURCE_EXHAUSTED",
                f"Quota exceeded for quota metric '{self._name}' and limit '{self._name} per "
                f"minute' of service '{self._api}' for consumer '{consumer}'.",
                details=[info],
            )
