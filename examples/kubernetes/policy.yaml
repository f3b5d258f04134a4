# Gives otelgpu to the GPU containers of each new pod that has the label otelgpu/inject: "true".
# It needs Kubernetes 1.34 or later; see docs/deployment.md. patch.yaml makes the same changes by hand.
#
# The pod gets no init container and no image. It mounts two folders that the node's agent fills,
# and LD_AUDIT names a library there, which sets the other variables as a program starts.
apiVersion: admissionregistration.k8s.io/v1beta1 # v1 from Kubernetes 1.36 on
kind: MutatingAdmissionPolicy
metadata:
  name: otelgpu
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded # A webhook may add a container, or give one a GPU.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    objectSelector:
      matchLabels: {otelgpu/inject: "true"}

  variables:
    # The Pod Security level of a namespace that has no label. If your cluster has a stricter
    # default, or forbids host paths by other means, write 'baseline'.
    - name: defaultLevel
      expression: "'privileged'"

    # What is added.
    - name: group # It may connect to the agent.
      expression: "4317"
    - name: folders
      expression: >-
        [
          {'volume': 'otelgpu-files', 'onHost': '/var/lib/otelgpu', 'inPod': '/otelgpu/files'},
          {'volume': 'otelgpu-socket', 'onHost': '/run/otelgpu', 'inPod': '/otelgpu/socket'}
        ]
    # The auditor is listed six times for the sake of a node that lacks it. With any LD_AUDIT, glibc
    # sets thread-local storage aside before it knows the program's libraries, and 288 bytes more
    # for each entry. With too few entries, a program that uses jemalloc does not start there.
    - name: auditor
      expression: "[1, 2, 3, 4, 5, 6].map(_, '/otelgpu/files/libotelgpu-env.so').join(':')"
    - name: identity # The auditor drops the prefix, unless the program has such a variable already.
      expression: >-
        [
          ['OTELGPU_DEFAULT_K8S_NAMESPACE_NAME', 'metadata.namespace'],
          ['OTELGPU_DEFAULT_K8S_POD_NAME', 'metadata.name'],
          ['OTELGPU_DEFAULT_K8S_POD_UID', 'metadata.uid'],
          ['OTELGPU_DEFAULT_K8S_NODE_NAME', 'spec.nodeName']
        ].map(pair, {'name': dyn(pair[0]), 'valueFrom': dyn({'fieldRef': {'fieldPath': pair[1]}})})

    # Which containers get it.
    - name: containers
      expression: >-
        object.spec.?initContainers.orValue([]).transformList(i, c,
          {'path': dyn('/spec/initContainers/' + string(i)), 'spec': dyn(c)}) +
        object.spec.containers.transformList(i, c,
          {'path': dyn('/spec/containers/' + string(i)), 'spec': dyn(c)})
    - name: named
      expression: >-
        object.metadata.?annotations['otelgpu/containers'].orValue('').split(',')
          .map(name, name.trim()).filter(name, name != '')
    - name: wanted
      expression: >-
        variables.containers.filter(c, size(variables.named) > 0 ? c.spec.name in variables.named : (
          c.spec.?resources.?limits.orValue({}).exists(name, count,
            name.matches('^(nvidia|amd)[.]com/') && string(count) != '0') ||
          size(c.spec.?resources.?claims.orValue([])) > 0 ||
          c.spec.?env.orValue([]).exists(v,
            v.name == 'NVIDIA_VISIBLE_DEVICES' && !(v.?value.orValue('all') in ['none', 'void']))))
    - name: mountable # A second mount at one path, or one inside a read-only volume, would stop the pod.
      expression: >-
        variables.wanted.filter(c, !c.spec.?volumeMounts.orValue([]).exists(m,
          !variables.folders.exists(f, f.volume == m.name && f.inPod == m.mountPath) &&
          m.mountPath.matches('^/*(otelgpu(/.*)?)?$')))
    - name: chosen # glibc ends a program if that tunable leaves no room for the auditors.
      expression: >-
        variables.mountable.filter(c, !c.spec.?env.orValue([]).exists(v,
          v.name == 'GLIBC_TUNABLES' && v.?value.orValue('').contains('glibc.rtld.nns')))
    - name: pending # Those that an earlier pass has not served.
      expression: >-
        variables.chosen.filter(c, !c.spec.?volumeMounts.orValue([]).exists(m,
          variables.folders.exists(f, f.inPod == m.mountPath)))

    # Why a pod is left as it is. This is empty if it is not.
    - name: level
      expression: >-
        namespaceObject.metadata.?labels['pod-security.kubernetes.io/enforce'].orValue(variables.defaultLevel)
    - name: ownVolumes
      expression: object.spec.?volumes.orValue([])
    - name: obstacle
      expression: >-
        variables.level != 'privileged' ? 'the Pod Security level ' + variables.level + ' forbids host paths' :
        object.spec.?os.?name.orValue('linux') != 'linux' ? 'the pod is not for Linux' :
        !object.spec.?hostUsers.orValue(true) ? 'a pod with a user namespace may be unable to mount host paths' :
        object.spec.?runtimeClassName.orValue('').matches('gvisor|runsc|kata') ?
          'a sandbox cannot reach the agent, and may forbid host paths' :
        variables.ownVolumes.exists(own, variables.folders.exists(f,
          f.volume == own.name && f.onHost != own.?hostPath.?path.orValue(''))) ?
          'the pod has a volume of its own called otelgpu-files or otelgpu-socket' :
        size(variables.wanted) == 0 && size(variables.named) > 0 ? 'otelgpu/containers names no container' :
        size(variables.wanted) == 0 ? 'no container asks for a GPU; name one in the annotation otelgpu/containers' :
        size(variables.mountable) == 0 ? 'the container has a mount of its own at /otelgpu' :
        size(variables.chosen) == 0 ? 'the container sets glibc.rtld.nns, which may leave no room for LD_AUDIT' :
        ''
    - name: status
      expression: >-
        variables.obstacle != '' ? 'skipped: ' + variables.obstacle :
        'injected: ' + variables.chosen.map(c, string(c.spec.name)).join(', ')

    # The changes, as values by their paths in the pod.
    - name: ownGroups
      expression: object.spec.?securityContext.?supplementalGroups.orValue([])
    - name: podChanges
      expression: >-
        {
          '/spec/securityContext/supplementalGroups':
            dyn(variables.ownGroups + (variables.group in variables.ownGroups ? [] : [variables.group])),
          '/spec/volumes': dyn(variables.ownVolumes + variables.folders
            .filter(f, !variables.ownVolumes.exists(own, own.name == f.volume))
            .map(f, {'name': dyn(f.volume), 'hostPath': dyn({'path': f.onHost, 'type': 'DirectoryOrCreate'})}))
        }
    - name: mountChanges
      expression: >-
        variables.pending.transformMapEntry(_, c, {
          string(c.path) + '/volumeMounts': c.spec.?volumeMounts.orValue([]) +
            variables.folders.map(f, {'name': dyn(f.volume), 'mountPath': dyn(f.inPod), 'readOnly': dyn(true)})
        })
    # The kubelet puts the container's own auditors in place of $(LD_AUDIT). If there are none, it
    # leaves that text, which our auditor removes.
    - name: envChanges
      expression: >-
        variables.pending.transformMapEntry(_, c, {
          string(c.path) + '/env': c.spec.?env.orValue([]) + variables.identity + [
            {'name': 'OTELGPU_DEFAULT_K8S_CONTAINER_NAME', 'value': string(c.spec.name)},
            {'name': 'LD_AUDIT', 'value': variables.auditor + (
              has(c.spec.envFrom) || c.spec.?env.orValue([]).exists(v, v.name == 'LD_AUDIT') ? ':$(LD_AUDIT)' : '')}
          ]
        })

  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: 'add', path: '/metadata/annotations', value: object.metadata.?annotations.orValue({})},
            JSONPatch{op: 'add', path: '/metadata/annotations/otelgpu~1status', value: variables.status}
          ] + (variables.obstacle != '' ? [] :
            variables.podChanges.transformList(path, value, JSONPatch{op: 'add', path: path, value: value}) +
            variables.mountChanges.transformList(path, value, JSONPatch{op: 'add', path: path, value: value}) +
            variables.envChanges.transformList(path, value, JSONPatch{op: 'add', path: path, value: value}))
---
apiVersion: admissionregistration.k8s.io/v1beta1 # v1 from Kubernetes 1.36 on
kind: MutatingAdmissionPolicyBinding
metadata:
  name: otelgpu
spec:
  policyName: otelgpu
