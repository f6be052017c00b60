FROM python:3.13-slim
ARG VERSION=dev
ARG ERROR_RATE=0
ENV VERSION=$VERSION ERROR_RATE=$ERROR_RATE
COPY app.py /app.py
USER nobody
CMD ["python", "/app.py"]
