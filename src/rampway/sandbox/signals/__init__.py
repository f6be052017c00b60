"""Cloud Monitoring and Cloud Logging, fed by the requests that Cloud Run served."""
