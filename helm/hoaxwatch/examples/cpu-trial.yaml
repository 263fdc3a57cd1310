# A trial on any cluster with 6 spare cores: no GPU, no credentials, and live posts from Bluesky.
image:
  repository: registry.example.org/hoaxwatch
  tag: 0.1.0-cpu
kafka:
  bootstrapServers: kafka.default.svc:9092
redis:
  url: redis://redis.default.svc:6379/0
model:
  bundle: mfcan-compact
scaling:
  maxDetectors: 2
  startSeconds: 90
detector:
  gpus: 0
  cpus: 2
workers:
  default:
    resources:
      limits: {cpu: 2, memory: 8Gi}
bridges:
  bluesky:
    enabled: true
    settings: {languages: [en], has_image: true}
