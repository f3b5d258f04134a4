apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: otelgpu-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: otelgpu-agent}
    spec:
      # NVIDIA's runtime gives it the driver and every GPU, without allocating one.
      runtimeClassName: nvidia
      # The agent holds the driver open. The GPU Operator pauses this label, which ends the pod,
      # while it upgrades the driver or changes the MIG mode. Before 26.7, see ../components.
      nodeSelector: {nvidia.com/gpu.deploy.client: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      hostPID: true # to name the processes that use a GPU, and their pods
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 0 # the host's folder is root's
        supplementalGroups: [4317] # to give the socket to that group
      initContainers:
        # It leaves the library and its settings on the node, at the paths that a traced pod sees.
        # Any variable of `otelgpu env` that you add here is the default of every such pod.
        - name: files
          image: otelgpu
          args: [env, --save]
          env:
            - {name: OTELGPU_DIR, value: /otelgpu/files}
            - {name: OTELGPU_SOCKET, value: /otelgpu/socket/agent.sock}
            - {name: OTELGPU_VENDOR, value: nvidia}
            - {name: OTELGPU_MODE, value: light}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /otelgpu/files}
      containers:
        - name: agent
          image: otelgpu
          args: [agent]
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "utility,compute"}
            - {name: OTELGPU_SOCKET, value: /run/otelgpu/agent.sock}
            - {name: OTELGPU_GROUP, value: "4317"}
            - {name: OTELGPU_PROFILE_WHEN_SLOW, value: "true"} # for the pods in light mode
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.otelgpu.svc:4317"}
            - name: K8S_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: OTEL_RESOURCE_ATTRIBUTES, value: "host.name=$(K8S_NODE_NAME),k8s.node.name=$(K8S_NODE_NAME)"}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/otelgpu}
      volumes:
        - name: files # It must not be mounted noexec, as /run often is.
          hostPath: {path: /var/lib/otelgpu, type: DirectoryOrCreate}
        - name: socket
          hostPath: {path: /run/otelgpu, type: DirectoryOrCreate}
