"""Encoders with random weights, and posts with a pattern to learn. Neither needs a download."""

import io
import json
import random
import shutil
import string
from contextlib import contextmanager

import numpy as np
import timm
import tokenizers
import torch
import transformers
from PIL import Image

from model.hub import Pretrained
from model.networks.config import MfcanConfig
from model.preprocess import clean_text, decode_image
from model.runtimes.choose import compiled_graphs
from model.training.examples import Example, Picture
from model.training.fit import Recipe
from model.training.train import train
from workers.posts.reader import PostFile

TINY_BERT = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
WORDS = {
    "fake": ["shocking", "alien", "secret", "miracle", "leaked", "unbelievable"],
    "real": ["council", "report", "weather", "meeting", "library", "budget"],
}


def random_encoders(folder, bert=TINY_BERT, resnet="test_resnet"):
    """Real BERT and ResNet classes, saved as the Hub holds them. Returns their folders."""
    torch.manual_seed(0)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS["fake"], *WORDS["real"], *string.printable[:94]]
    pieces += [f"##{letter}" for letter in string.ascii_letters + string.digits]
    config = transformers.BertConfig(**{"vocab_size": len(pieces)} | bert)
    transformers.BertModel(config).save_pretrained(folder / "bert")
    tokenizer = tokenizers.BertWordPieceTokenizer({piece: number for number, piece in enumerate(pieces)})
    tokenizer.save(str(folder / "bert" / "tokenizer.json"))

    network = timm.create_model(resnet, zero_init_last=False).train()
    with torch.no_grad():  # Batch statistics that fit the weights, so that features neither vanish nor swell.
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.uniform_(0.1, 0.5)
        pictures = np.stack(
            [np.array(picture(seed, label, (96, 96))) for seed in range(4) for label in WORDS]
        )
        network(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 64 - 2)
    timm.models.save_for_hf(network, str(folder / "resnet"), safe_serialization=True)
    return folder / "bert", folder / "resnet"


def tiny_config(folder):
    bert, resnet = random_encoders(folder)
    encoders = {"text_encoder": Pretrained.pin(str(bert)), "image_encoder": Pretrained.pin(str(resnet))}
    return MfcanConfig(
        **encoders, image_size=64, max_tokens=24, width=16, heads=2, reduction=16, classifier=16
    )


@contextmanager
def tiny_bundle(config, labelled, out):
    """A real MFCAN bundle, small enough to train in seconds, and compiled for the length of the block."""
    examples = [
        Example(
            clean_text(post.text),
            Picture(post.images[0], decode_image((labelled.parent / post.images[0]).read_bytes(), 64)),
            post.is_fake,
            post.event,
        )
        for _, _, post in PostFile(labelled).posts()
    ]
    recipe = Recipe(warm_up_steps=40, learning_rate=2e-3, epochs=3)
    bundle = train(examples, config, recipe, out, data="made up", device="cpu", progress=lambda *_: None)
    graphs = compiled_graphs(bundle)
    try:
        yield bundle
    finally:
        shutil.rmtree(graphs)


def picture(seed, label="real", size=(96, 72)):
    """Coloured blotches: reddish for a fake, bluish for a real post."""
    blotches = np.random.default_rng(seed).integers(0, 140, (12, 16, 3), dtype=np.uint8)
    blotches[..., 0 if label == "fake" else 2] += 110
    return Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def labelled_posts(folder, images, posts_per_image=3, size=(96, 72), seed=0):
    """Writes posts.jsonl and its images into `folder`, and returns the file."""
    rng = random.Random(seed)
    (folder / "images").mkdir(parents=True)
    posts = []
    for number in range(images):
        label, ref = ("fake", "real")[number % 2], f"images/{number}.jpg"
        (folder / ref).write_bytes(encoded(picture(seed * 100_000 + number, label, size)))
        for repost in range(posts_per_image):
            text = " ".join([*rng.choices(WORDS[label], k=rng.randint(2, 20)), str(number)])
            event = f"event-{number // 6}"
            posts.append(
                {"id": f"{number}-{repost}", "text": text, "images": [ref], "label": label, "event": event}
            )
    return write_posts(folder / "posts.jsonl", posts)


def write_posts(path, posts):
    path.write_text("".join(json.dumps(post) + "\n" for post in posts))
    return path
