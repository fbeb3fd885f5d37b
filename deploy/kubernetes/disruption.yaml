apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: idem-worker
  labels:
    app.kubernetes.io/name: idem
spec:
  maxUnavailable: 1
  # Workers are not ready while Temporal is down, which must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: idem
