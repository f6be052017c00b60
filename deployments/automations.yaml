# prefect automation create --from-file deployments/automations.yaml
automations:
  - name: rampway-drop-missed-reconcile-runs
    description: >-
      While no worker is up, a reconcile run falls due each minute. Without this, the first worker
      to return would start them all at once.
    trigger:
      type: event
      posture: Proactive
      after: [prefect.flow-run.Late]
      expect: [prefect.flow-run.Pending, prefect.flow-run.Missed, prefect.flow-run.Cancelled]
      match: {prefect.resource.id: prefect.flow-run.*}
      match_related: {prefect.resource.role: flow, prefect.resource.name: reconcile}
      for_each: [prefect.resource.id]
      threshold: 1
      within: 180
    actions:
      - {type: change-flow-run-state, state: CANCELLED, name: Missed}
