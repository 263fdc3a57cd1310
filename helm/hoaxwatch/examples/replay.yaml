# Beside a service that scales to zero, compare its model with a candidate on the last two days.
image:
  repository: registry.example.org/hoaxwatch
  tag: 0.1.0-cuda
kafka:
  bootstrapServers: kafka.default.svc:9093
  securityProtocol: SSL
  caSecret: kafka-ca
  certificateSecret: kafka-client
redis:
  url: redis://redis.default.svc:6379/0
model:
  bundle: /models/ours-1
  volume: {persistentVolumeClaim: {claimName: models}}
cache:
  existingClaim: hoaxwatch-cache
scaling:
  minDetectors: 0
replay:
  enabled: true
  claim: replays
  args: [--topic, hoaxwatch.posts, --since, 2d, --model, /models/ours-1, --model, /models/ours-2, --out, /replay/ours-2]
  resources:
    limits: {cpu: 8, memory: 24Gi, nvidia.com/gpu: 1}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
