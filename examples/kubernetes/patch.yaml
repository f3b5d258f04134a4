# What policy.yaml does, for a cluster that cannot have that policy. Write your container's name
# in place of "inference", in both places, and then:
#
#   kubectl patch deployment NAME --patch-file patch.yaml
#
# It fits a StatefulSet and a DaemonSet too, and a Job before it is created.
spec:
  template:
    spec:
      securityContext:
        supplementalGroups: [4317] # Add the pod's own, since a patch replaces this list.
      containers:
        - name: inference
          env:
            - {name: OTELGPU_DEFAULT_K8S_NAMESPACE_NAME, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: OTELGPU_DEFAULT_K8S_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: OTELGPU_DEFAULT_K8S_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: OTELGPU_DEFAULT_K8S_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: OTELGPU_DEFAULT_K8S_CONTAINER_NAME, value: inference}
            # If the container has LD_AUDIT under env, write that value in place of $(LD_AUDIT).
            # policy.yaml says why the library is listed six times.
            - name: LD_AUDIT
              value: "/otelgpu/files/libotelgpu-env.so:/otelgpu/files/libotelgpu-env.so:\
                /otelgpu/files/libotelgpu-env.so:/otelgpu/files/libotelgpu-env.so:\
                /otelgpu/files/libotelgpu-env.so:/otelgpu/files/libotelgpu-env.so:$(LD_AUDIT)"
          volumeMounts:
            - {name: otelgpu-files, mountPath: /otelgpu/files, readOnly: true}
            - {name: otelgpu-socket, mountPath: /otelgpu/socket, readOnly: true}
      volumes:
        - {name: otelgpu-files, hostPath: {path: /var/lib/otelgpu, type: DirectoryOrCreate}}
        - {name: otelgpu-socket, hostPath: {path: /run/otelgpu, type: DirectoryOrCreate}}
