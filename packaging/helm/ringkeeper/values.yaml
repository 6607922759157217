# Voters. Pod N is node N + 1. Read docs/deployment.md before you change it on a live cluster.
replicas: 3

image:
  repository: ringkeeper
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A node runs a thread for each CPU of its limit. Equal requests and limits let the kubelet's static
# CPU manager give it those CPUs for itself.
resources:
  requests: { cpu: "2", memory: 4Gi }
  limits: { cpu: "2", memory: 4Gi }

volumes:
  data: { size: 20Gi, storageClass: "" }
  log: { size: 20Gi, storageClass: "" }

# Tables of the node's config, such as `clients: { words: [cons] }`.
config: {}
# text or json.
logFormat: json

# A Secret with the keys admin-token, peer-secret and super-login, instead of a generated one.
existingSecret: ""

# Where packaging/seccomp.json is on each machine, below the kubelet's seccomp directory. If empty,
# the runtime's default profile applies, and the nodes run on epoll wherever that forbids io_uring.
seccompProfile: ""

spread:
  # DoNotSchedule or ScheduleAnyway. The first keeps pods off machines that have no zone label.
  zones: ScheduleAnyway
  hosts: DoNotSchedule
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

clusterDomain: cluster.local
# "[::]" where pods have IPv6 addresses.
listenHost: 0.0.0.0

leaderService:
  enabled: true
  # Of the sidecar that keeps the leader's label.
  resources:
    requests: { cpu: 50m, memory: 32Mi }
    limits: { cpu: 50m, memory: 32Mi }

podMonitor:
  # true, false, or auto: wherever the Prometheus Operator's resource types are installed.
  enabled: auto
  interval: 15s
  labels: {}
