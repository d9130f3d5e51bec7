"""ResNet-18 and MobileNet in NCHW, as PyTorch writes them, for the shared judge."""

import itertools

import jax.numpy as jnp
import numpy as np
from jax import lax, nn


def _weights(rng, inputs, outputs, size):
    kernel = rng.standard_normal((outputs, inputs, size, size), np.float32)
    scale, shift = rng.uniform(0.5, 1, (2, outputs, 1, 1)).astype(np.float32)
    return kernel * np.float32((inputs * size * size) ** -0.5), scale, shift / 4


def _convolve(weights, x, stride=1):
    kernel, scale, shift = weights
    padding, groups = [(kernel.shape[-1] // 2,) * 2] * 2, x.shape[1] // kernel.shape[1]
    y = lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, feature_group_count=groups)
    return y * scale + shift


def _with_image_and_classifier(rng, forward, stem, blocks, width):
    def classify(stem, blocks, classes, image):
        return jnp.mean(forward(stem, blocks, image), (2, 3)) @ classes.T

    classes = rng.standard_normal((1000, width), np.float32) / 32
    return classify, (stem, blocks, classes, rng.standard_normal((1, 3, 224, 224), np.float32))


def resnet18():
    def forward(stem, blocks, x):
        x, padding = nn.relu(_convolve(stem, x, 2)), [(0, 0), (0, 0), (1, 1), (1, 1)]
        x = lax.reduce_window(x, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), padding)
        for first, second, *shortcut in blocks:
            y = _convolve(second, nn.relu(_convolve(first, x, 1 + len(shortcut))))
            x = nn.relu(y + (_convolve(shortcut[0], x, 2) if shortcut else x))
        return x

    rng, widths = np.random.default_rng(0), [64, 64, 64, 128, 128, 256, 256, 512, 512]
    blocks = [
        [_weights(rng, a, b, 3), _weights(rng, b, b, 3), *[_weights(rng, a, b, 1)] * (a != b)]
        for a, b in itertools.pairwise(widths)
    ]
    return _with_image_and_classifier(rng, forward, _weights(rng, 3, 64, 7), blocks, 512)


def mobilenet():
    widths = [32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]

    def forward(stem, blocks, x):
        x = nn.relu6(_convolve(stem, x, 2))
        for depthwise, pointwise in blocks:
            stride = 1 + (64 <= x.shape[1] < len(pointwise[0]))
            x = nn.relu6(_convolve(pointwise, nn.relu6(_convolve(depthwise, x, stride))))
        return x

    rng = np.random.default_rng(1)
    blocks = [
        (_weights(rng, 1, a, 3), _weights(rng, a, b, 1)) for a, b in itertools.pairwise(widths)
    ]
    return _with_image_and_classifier(rng, forward, _weights(rng, 3, 32, 3), blocks, 1024)


WORKLOADS = {"resnet18": resnet18, "mobilenet": mobilenet}
