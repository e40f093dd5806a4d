"""Kernels whose every subscript is affine, or becomes so with the sizes of a call."""

import numpy as np

import tilery as ty


def first_negative(a):
    found = -1
    for i in range(len(a)):
        if a[i] < 0:
            found = i
            break
    return found


def first_in_triangle(a, out):
    n = a.shape[0]
    for i in range(n):
        for j in range(i + 1, n):
            if a[i, j] > a[j, i]:
                out[i] = j
                break


def last_rise(a):
    for i in range(len(a) - 1, 0, -1):
        if a[i] > a[i - 1]:
            return i
    return 0


def by_flat_index(a, out):
    m = a.shape[1]
    for p in range(a.shape[0] * m):
        out[p] = a[p // m, p % m]


def by_flat_index_3d(a, out):
    _, m, k = a.shape
    for p in ty.grid(a.size):
        out[p] = a[p // (m * k), p // k % m, p % k]


def by_divmod(a, out, m):
    for p in range(len(out)):
        i, j = divmod(p, m)
        out[p] = a[i, j]


def flat_transpose(a, out, n, m):
    for i in range(n):
        for j in range(m):
            out[j * n + i] = a[i * m + j]


def flat_stencil(a, out, n, m):
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            out[i * m + j] = a[(i - 1) * m + j] + a[(i + 1) * m + j] + a[i * m + j - 1] + a[(n - 1 - i) * m + j]


def periodic(a, out):
    n = len(a)
    for i in range(n):
        out[i] = a[(i + 1) % n] - a[(i - 1) % n]


def halves(a, out):
    for i in range(len(out)):
        out[i] = a[i // 2] + a[i % 3] + a[i >> 2] + a[i & 3]


def every_third(a, out):
    for i in range(1, len(a) - 1, 3):
        out[i // 3] = a[i - 1] + a[i + 1]


def every_kth(a, k):
    for i in range(0, len(a), k):
        a[i] += 1


def blocked(a, k):
    for start in range(0, len(a), k):
        for i in range(start, min(start + k, len(a))):
            a[i] += start


def back_substitution(a, x):
    n = len(x)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            x[i] -= a[i, j] * x[j]


def from_the_end(a, out):
    for i in range(len(out)):
        out[i] = a[-1 - i]


def clamped(a, out):
    n = len(a)
    for i in range(n):
        out[i] = a[max(i - 1, 0)] + a[min(i + 1, n - 1)]


def under_conditions(a, out):
    n = len(a)
    for i in range(n):
        for d in range(-2, 3):
            if 0 <= i + d < n:
                out[i] += a[i + d]


def views_of_views(a):
    inner = a[1:-1, ::2].T[::-1]
    for i in range(inner.shape[0]):
        row = inner[i]
        for j in range(1, len(row)):
            row[j] += row[j - 1]


def neighbours(a, i):
    return a[i - 1] + a[i + 1]


def through_a_helper(a, out):
    for i in range(1, len(a) - 1):
        out[i] = neighbours(a, i)


def sliding_window(a, out):
    for i in range(len(a) - 4):
        out[i] = a[i : i + 5].sum()


def row_operations(a):
    for k in range(a.shape[0]):
        a[k + 1 :, k + 1 :] -= 0.01 * a[k + 1 :, k, None] * a[k, k + 1 :]


def halo(a, out):
    for i in ty.tile((1, len(a) - 1)):
        out[i] = a[i - 1] + a[i + 1]


def enumerated(a, out):
    for i, (x, y) in enumerate(zip(a, a[2:], strict=False)):
        out[i] = x * y


def flat_triangle(a, n):
    for i in range(n):
        for j in range(i + 1, n):
            if a[i * n + j] > 1:
                break
            a[j * n + i] = 0


def hashed(table, keys):
    return table[keys & (len(table) - 1)] + table[keys % len(table)]


def cases():
    """Each kernel with fresh arguments."""
    rng = np.random.default_rng(0)

    def array(*shape):
        return rng.standard_normal(shape)

    yield first_negative, (array(40) + 1,)
    yield first_in_triangle, (array(20, 20), array(20))
    yield last_rise, (array(40),)
    yield by_flat_index, (array(20, 21), array(420))
    yield by_flat_index_3d, (array(3, 18, 19), array(3 * 18 * 19))
    yield by_divmod, (array(20, 21), array(420), 21)
    yield flat_transpose, (array(420), array(420), 20, 21)
    yield flat_stencil, (array(420), array(420), 20, 21)
    for kernel in (periodic, halves, every_third, from_the_end, clamped, under_conditions, through_a_helper):
        yield kernel, (array(40), array(40))
    for kernel in (sliding_window, halo, enumerated):
        yield kernel, (array(40), array(40))
    yield every_kth, (array(40), 3)
    yield blocked, (array(40), 7)
    yield back_substitution, (array(20, 20), array(20))
    yield views_of_views, (array(20, 21),)
    yield row_operations, (array(20, 20),)
    yield flat_triangle, (array(400), 20)
    yield hashed, (array(64), rng.integers(-999, 999, 40))
