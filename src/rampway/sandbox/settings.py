"""The environment that points gcloud and Terraform's Google provider at a sandbox."""

_GCLOUD_APIS = (
    "ARTIFACTREGISTRY CLOUDBUILD CLOUDRESOURCEMANAGER IAM IAMCREDENTIALS LOGGING MONITORING "
    "SECRETMANAGER SERVICEMANAGEMENT SERVICEUSAGE"
)
_TERRAFORM_APIS = {
    "ARTIFACT_REGISTRY": "v1",
    "CLOUD_RUN_V2": "v2",
    "DNS": "dns/v1",
    "IAM": "v1",
    "IAM_BETA": "v1",
    "RESOURCE_MANAGER": "v1",
    "SECRET_MANAGER": "v1",
    "SERVICE_MANAGEMENT": "v1",
    "SERVICE_USAGE": "v1",
    "STORAGE": "storage/v1",
}
# Both tools put the region in front of Cloud Run's host, which an IP address cannot take. So
# they get a name that resolves nowhere, and reach it through the sandbox as their proxy.
_RUN_HOST = "run.sandbox.test"


def tool_settings(url: str, project: str, region: str) -> dict[str, str]:
    """The proxy settings also stop the few calls that ignore every override."""
    url = url.rstrip("/")
    override = "CLOUDSDK_API_ENDPOINT_OVERRIDES_"
    return {
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "sandbox",
        "CLOUDSDK_CORE_PROJECT": project,
        "CLOUDSDK_RUN_REGION": region,
        "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        **{override + api: f"{url}/" for api in _GCLOUD_APIS.split()},
        override + "DNS": f"{url}/dns/v1/",
        override + "STORAGE": f"{url}/storage/v1/",
        override + "RUN": f"http://{_RUN_HOST}/",
        "CHECKPOINT_DISABLE": "1",
        "GOOGLE_OAUTH_ACCESS_TOKEN": "sandbox",
        "GOOGLE_PROJECT": project,
        "GOOGLE_REGION": region,
        **{f"GOOGLE_{api}_CUSTOM_ENDPOINT": f"{url}/{to}/" for api, to in _TERRAFORM_APIS.items()},
        "GOOGLE_CLOUD_RUN_CUSTOM_ENDPOINT": f"http://{{{{location}}}}-{_RUN_HOST}/",
    }
