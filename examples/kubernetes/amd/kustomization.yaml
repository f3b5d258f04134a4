# The base, for nodes with AMD GPUs. The driver hides a GPU from a container that may not open
# it, and a hostPath grants no device, so an agent that allocates no GPU must be privileged.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
patches:
  - target: {kind: DaemonSet, name: agent}
    patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata:
        name: agent
      spec:
        template:
          spec:
            runtimeClassName: null
            # AMD's GPU Operator sets this label.
            nodeSelector: {$patch: replace, feature.node.kubernetes.io/amd-gpu: "true"}
            tolerations:
              - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
            initContainers:
              - name: files
                env:
                  - {name: OTELGPU_VENDOR, value: amd}
                  - {name: OTELGPU_MODE, value: sampled} # AMD GPUs have no light mode.
            containers:
              - name: agent
                env:
                  - {name: NVIDIA_VISIBLE_DEVICES, $patch: delete}
                  - {name: NVIDIA_DRIVER_CAPABILITIES, $patch: delete}
                  - {name: OTELGPU_VENDOR, value: amd}
                securityContext:
                  privileged: true
                  allowPrivilegeEscalation: null # Kubernetes refuses false beside privileged
                  capabilities: null
