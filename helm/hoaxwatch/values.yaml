# docs/kubernetes.md explains these, and examples/ has whole sets.

image:
  # Required. No image is published: build deploy/Dockerfile, and push it to your registry.
  repository: ""
  # Empty, the chart's appVersion. Give each build a tag of its own, or an upgrade cannot tell them apart.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  # Required.
  bootstrapServers: ""
  securityProtocol: PLAINTEXT
  saslMechanism: SCRAM-SHA-512
  # An existing Secret with the keys `username` and `password`.
  credentialsSecret: ""
  # An existing Secret with the key `ca.crt`.
  caSecret: ""
  # For mutual TLS, an existing Secret with the keys `tls.crt` and `tls.key`.
  certificateSecret: ""

redis:
  # Required, and without a password: redis://host:6379/0, or rediss:// for TLS.
  url: ""
  # An existing Secret with the key `password`, and perhaps `username`.
  credentialsSecret: ""
  caSecret: ""

model:
  # A model in the image, a folder under /models, or a URL. A change is rolled in one detector at a time.
  bundle: fndb-siglip
  runtime: auto
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}. It is mounted at /models.
  volume: {}
  # True for a model whose encoders the image lacks. They are downloaded into the cache.
  downloadEncoders: false

# Downloaded and compiled models. With neither of these, each new pod compiles again.
cache:
  # A ReadWriteMany claim of yours.
  existingClaim: ""
  # Or a storage class that gives ReadWriteMany, for the chart to make the claim.
  storageClassName: ""
  size: 20Gi

scaling:
  # 0 lets a quiet feed give back every GPU.
  minDetectors: 1
  maxDetectors: 4
  latencyGoalSeconds: 30
  # From asking for a pod to its first verdict.
  startSeconds: 180
  downAfterSeconds: 300
  # A pod without a detector is kept for so long.
  idlePodSeconds: 60

# What each detector asks Ray for. A worker pod holds as many as its limits fit. 0 GPUs runs on the CPU.
detector:
  gpus: 1
  cpus: 4
  graceSeconds: 20

# Groups of worker pods, by name. Each is `workerDefaults` with its own changes. Set one to null to drop it.
workers:
  default: {}

workerDefaults:
  minPods: 0
  # null allows a pod for each of scaling.maxDetectors.
  maxPods: null
  # Ray reads the limits. Unless they name a GPU, `detector.gpus` above 0 adds nvidia.com/gpu: 1.
  resources:
    limits: {cpu: 4, memory: 16Gi}
  sharedMemory: 1Gi
  nodeSelector: {}
  tolerations: []
  affinity: {}
  runtimeClassName: ""
  priorityClassName: ""

# Ray's head. Keep it and the supervisor off nodes that are preempted.
head:
  resources:
    limits: {cpu: 2, memory: 4Gi}
    requests: {cpu: 500m, memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# It also hosts the indexer and the reviser.
supervisor:
  resources:
    limits: {memory: 3Gi}
    requests: {cpu: 1, memory: 3Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

ray:
  # That of the image.
  version: 2.61.0
  # An existing Secret with the key `auth_token`. Empty, KubeRay makes one.
  tokenSecret: ""

# Any other settings, as in docs/settings.md. The values above win.
settings: {}

# For every pod that runs hoaxwatch: credentials for a bucket, secret settings, a folder of images.
env: []
envFrom: []
volumes: []
volumeMounts: []
serviceAccountName: ""
podAnnotations: {}

# With neither tokenSecret nor userHeader it listens on its pod's loopback, for `kubectl port-forward`.
console:
  enabled: true
  # An existing Secret with the key `token`.
  tokenSecret: ""
  # The header in which your authenticating proxy names the user. `clients` must then name that proxy.
  userHeader: ""
  # Who may reach it, as a NetworkPolicy's peers. Empty, with a token, any pod.
  clients: []
  # The first explanation loads the model.
  resources:
    limits: {memory: 6Gi}
    requests: {cpu: 200m, memory: 1Gi}

bridges:
  bluesky:
    enabled: false
    # The `bluesky` section of the settings, such as {languages: [en], has_image: true}.
    settings: {}
    resources:
      limits: {memory: 512Mi}
      requests: {cpu: 200m, memory: 256Mi}

# A Job with a private Ray in its own pod, so it takes nothing from the service. A retry resumes it.
replay:
  enabled: false
  # For `hoaxwatch replay`, such as [--topic, hoaxwatch.posts, --since, 2d, --out, /replay/last-days].
  args: []
  # A claim of yours, mounted at /replay.
  claim: ""
  resources:
    limits: {cpu: 4, memory: 12Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# These two need the Prometheus operator.
monitoring:
  podMonitor: false
  alerts: false
  # By which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}

networkPolicy:
  enabled: true
  # Who may scrape the metrics, as a NetworkPolicy's peers.
  scrapers:
    - namespaceSelector: {}
  # Empty allows all egress, since images may be anywhere. Rules here are all that is allowed beside DNS.
  egress: []

disruptionBudget:
  enabled: true
  # Worker pods that evictions must leave. null is one less than the groups' minPods together.
  minAvailable: null

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
