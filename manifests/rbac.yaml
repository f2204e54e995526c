# The executor's service account, with what it needs and no more. The other roles never call Kubernetes.
apiVersion: v1
kind: Namespace
metadata:
  name: armada
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: armada-executor, namespace: armada}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: armada-executor-watch}
rules:
  # Every pod counts against its node's room, whoever has made it.
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  # Its UID tells this cluster from any other.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: armada-executor-jobs}
rules:
  # With `get` it checks that an object is a job's before it counts it as made, or deletes it.
  - {apiGroups: [""], resources: [pods, services, configmaps], verbs: [create, get, delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Only events say why a volume does not mount, or that a container which has exited 0 was killed.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: armada-executor-watch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: armada-executor-watch}
subjects: [{kind: ServiceAccount, name: armada-executor, namespace: armada}]
---
# To keep jobs to some namespaces, put a RoleBinding to the same role in each, in place of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: armada-executor-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: armada-executor-jobs}
subjects: [{kind: ServiceAccount, name: armada-executor, namespace: armada}]
