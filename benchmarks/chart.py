"""Draws each workload's speed-up as a bar that starts from 1x, on a logarithmic axis."""

from math import log2

ROW, LEFT, OCTAVE, TICKS = 22, 150, 90, (0.5, 1, 2, 4, 8, 16)


def speed_ups(ratios):
    def x(ratio):
        return LEFT + OCTAVE * log2(min(max(ratio, TICKS[0]), TICKS[-1] * 1.3) / TICKS[0])

    height, width = ROW * (len(ratios) + 3), x(TICKS[-1]) + 80
    parts = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        '<text x="10" y="18" font-weight="bold">Native engine: speed-up on jax.jit</text>',
    ]
    for tick in TICKS:
        colour = "#555" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {ROW + 6}V{height - ROW}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(tick)}" y="{height - 6}" text-anchor="middle">{tick}x</text>')
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda pair: -pair[1])):
        y, (start, end) = ROW * (row + 2), sorted((x(1), x(ratio)))
        colour = "#2a6fb0" if ratio >= 1 else "#c8642a"
        parts.append(f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{name}</text>')
        parts.append(f'<path d="M{start:.1f} {y}H{end:.1f}" stroke="{colour}" stroke-width="14"/>')
        parts.append(f'<text x="{end + 5:.1f}" y="{y + 4}">{ratio:.2f}</text>')
    frame = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
