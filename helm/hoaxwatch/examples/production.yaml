image:
  repository: registry.example.org/hoaxwatch
  tag: 0.1.0-cuda
kafka:
  bootstrapServers: kafka-1.example.org:9093,kafka-2.example.org:9093
  securityProtocol: SASL_SSL
  credentialsSecret: kafka-user
  caSecret: kafka-ca
redis:
  url: rediss://redis.example.org:6380/0
  credentialsSecret: redis-user
  caSecret: redis-ca
model:
  bundle: https://models.example.org/ours-1
cache:
  storageClassName: shared-files
scaling:
  minDetectors: 2
  maxDetectors: 20
workers:
  default:
    minPods: 2
    nodeSelector: {nvidia.com/gpu.present: "true"}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  spot:
    maxPods: 10
    resources:
      limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 2}
    nodeSelector: {example.org/capacity: spot}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
settings:
  topics: {partitions: 240}
  images: {archive: /archive}
volumes:
  - {name: archive, persistentVolumeClaim: {claimName: image-archive}}
volumeMounts:
  - {name: archive, mountPath: /archive}
monitoring:
  podMonitor: true
  alerts: true
  labels: {release: kube-prometheus-stack}
networkPolicy:
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

console:
  tokenSecret: hoaxwatch-console
