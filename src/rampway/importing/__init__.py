"""From a Knative service file or a live service to a spec. Nothing here reaches Google."""
