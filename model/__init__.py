"""Tensors and files: networks, their runtimes, bundles and training. Knows no Kafka, Redis or Ray."""

import os

# These libraries read their switch when imported, and OpenVINO reports home at that very moment.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# Our own threads tokenise one text each; the tokenizer's pool would only warn at every fork.
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
