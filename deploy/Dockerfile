# From the top of the repository:
#   docker build -f deploy/Dockerfile --target cuda -t hoaxwatch:0.1.0-cuda .
#   docker build -f deploy/Dockerfile --target cpu -t hoaxwatch:0.1.0-cpu .

FROM python:3.14-slim AS base
# KubeRay's probes may call wget. It starts Ray from a login shell, whose PATH would lose a virtual environment.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv \
    && useradd --uid 10001 --create-home hoaxwatch \
    && install -d -o hoaxwatch /cache /opt/encoders
ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/src/constraints.txt \
    HF_HOME=/opt/encoders XDG_CACHE_HOME=/cache RAY_USAGE_STATS_ENABLED=0
COPY pyproject.toml constraints.txt /src/
CMD ["hoaxwatch", "run"]

FROM base AS cpu-packages
RUN uv pip install --torch-backend cpu -r /src/pyproject.toml --extra kubernetes

# Scoring a post downloads a model's encoders, and checks them. Compiling is left to the machine that serves.
FROM cpu-packages AS encoders
ARG MODELS="fndb-siglip mfcan-compact"
COPY . /src
RUN uv pip install --no-deps /src && for model in $MODELS; do \
      echo '{"id": "1", "text": "a post"}' | hoaxwatch score - --runtime reference --model "$model" || exit 1; \
    done && python -c 'from model.matching.meaning import DEFAULT, FILES; DEFAULT.fetch(*FILES)'

FROM cpu-packages AS cpu
COPY --from=encoders --chown=10001 /opt/encoders /opt/encoders
RUN --mount=target=/project uv pip install --no-deps /project
ENV HF_HUB_OFFLINE=1
USER 10001
WORKDIR /home/hoaxwatch

# PyTorch's packages hold CUDA, and the node gives the driver. torch.compile needs a C++ compiler.
FROM base AS cuda
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/* \
    && uv pip install -r /src/pyproject.toml --extra kubernetes
COPY --from=encoders --chown=10001 /opt/encoders /opt/encoders
RUN --mount=target=/project uv pip install --no-deps /project
ENV HF_HUB_OFFLINE=1 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001
WORKDIR /home/hoaxwatch
