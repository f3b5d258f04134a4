# An image that knows nothing of otelgpu. With policy.yaml in the cluster, its one label has it
# traced in light mode by the node's agent. The image needs glibc 2.34 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: inference}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: inference
        otelgpu/inject: "true"
    spec:
      containers:
        - name: inference
          image: registry.example.com/inference:1.0
          envFrom:
            - configMapRef: {name: inference, optional: true}
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.otelgpu.svc:4317"} # for its own spans
          resources:
            limits: {nvidia.com/gpu: 1}
