# A server beside the OpenTelemetry operator. Its image has LD_LIBRARY_PATH and LD_PRELOAD.
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: serving}
spec:
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat, operator: "true", otelgpu/inject: "true"}
    spec:
      containers:
        - name: server
          image: chat
          env: [{name: PYTHONPATH, value: /of/the/spec}]
          resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: own, namespace: training}
data: {PYTHONPATH: /of/the/map, LD_AUDIT: /of/the/map.so, OTELGPU_NVTX: "false", K8S_NODE_NAME: its-own-name}
---
# A job whose variables are all out of the policy's sight.
apiVersion: batch/v1
kind: Job
metadata: {name: tune, namespace: training}
spec:
  template:
    metadata:
      labels: {app: tune, otelgpu/inject: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: tune
          envFrom: [{configMapRef: {name: own}}]
          env:
            - {name: LD_LIBRARY_PATH, valueFrom: {configMapKeyRef: {name: paths, key: libraries}}}
          resources: {limits: {nvidia.com/gpu: 1}}
