"""What reposting does to a picture, at random."""

import io
import textwrap

from PIL import Image, ImageDraw, ImageFont, ImageOps

SLOGAN = "BREAKING share this before they delete it you won't believe what happened today in the city"


def crop(image, chance):
    """Up to a tenth from each side."""
    left, top, right, bottom = (chance.uniform(0, 0.1) * size for size in image.size * 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def border(image, chance):
    """A frame of up to a tenth, or bars of up to a fifth on two sides."""
    frame = round(chance.uniform(0.02, 0.1) * min(image.size))
    across, down = (round(chance.uniform(0.05, 0.2) * size) for size in image.size)
    widths = chance.choice([frame, frame, (across, 0), (0, down)])
    return ImageOps.expand(image, widths, _colour(chance))


def caption_bar(image, chance):
    """One or two lines on a bar of up to a quarter of the height: added, or one time in four laid over it."""
    over, on_top, colour = chance.random() < 0.25, chance.random() < 0.5, _colour(chance)
    height = round(chance.uniform(0.08, 0.16 if over else 0.25) * image.height)
    bar, lines = Image.new("RGB", (image.width, height), colour), chance.choice([1, 2])
    text = "\n".join(" ".join(chance.sample(SLOGAN.split(), chance.randint(2, 8))) for _ in range(lines))
    font = ImageFont.load_default(max(height * chance.uniform(0.35, 0.6) / lines, 4))
    ink = "black" if sum(colour) > 380 else "white"
    ImageDraw.Draw(bar).text((image.width * 0.03, height / 2), text, ink, font, anchor="lm", spacing=1)
    image = image.copy() if over else ImageOps.expand(image, (0, height * on_top, 0, height * (not on_top)))
    image.paste(bar, (0, 0 if on_top else image.height - height))
    return image


def mirror(image, chance):
    return ImageOps.mirror(image)


def resize(image, chance):
    scale = max(chance.uniform(0.4, 1.3), min(128 / min(image.size), 1))
    return image.resize([round(scale * size) for size in image.size], Image.Resampling.BICUBIC)


def _colour(chance):
    return chance.choice([(0, 0, 0), (255, 255, 255), tuple(chance.randrange(256) for _ in range(3))])


CHANGES = (crop, border, caption_bar, mirror, resize)


def repost(data, chance, changes=None):
    """A JPEG of quality 30 to 90, after these changes, or after each with even odds, in any order."""
    if changes is None:
        changes = [change for change in chance.sample(CHANGES, len(CHANGES)) if chance.random() < 0.5]
    image, jpeg = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA"), io.BytesIO()
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    for change in changes:
        image = change(image, chance)
    image.save(jpeg, "JPEG", quality=chance.randint(30, 90))
    return jpeg.getvalue()


def doctored(data, other, chance):
    """With a piece of another picture, a fifth to a third of each side, pasted near the middle."""
    image = Image.open(io.BytesIO(data)).convert("RGB")
    size = [round(chance.uniform(0.2, 0.33) * side) for side in image.size]
    corner = [round(chance.uniform(0.2, 0.47) * side) for side in image.size]
    image.paste(Image.open(io.BytesIO(other)).convert("RGB").resize(size), corner)
    return png(image)


def screenshot(text):
    """Of a post. They all have one layout."""
    image, font = Image.new("RGB", (600, 300), "white"), ImageFont.load_default
    draw = ImageDraw.Draw(image)
    draw.ellipse((20, 20, 75, 75), "steelblue")
    draw.text((90, 25), "Some Politician\n@somepolitician", "black", font(19))
    draw.text((20, 100), textwrap.fill(text, 48), "black", font(24))
    draw.text((20, 240), "10:32 AM, 4 Jan\n1,203 Reposts   5,442 Likes", "grey", font(16))
    return png(image)


def png(image):
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
