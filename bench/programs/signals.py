"""Signal processing with complex numbers."""

import numpy as np


def radix2_fft(x):
    """The Cooley-Tukey transform of the last axis, whose length is a power of two."""
    n = x.shape[-1]
    if n & (n - 1):
        raise ValueError("length must be a power of two")
    bits = int(np.log2(n))
    index = np.arange(n)
    reverse = np.zeros(n, dtype=int)
    for bit in range(bits):
        reverse |= ((index >> bit) & 1) << (bits - 1 - bit)
    X = x[..., reverse].astype(complex)

    size = 2
    while size <= n:
        half = size // 2
        twiddle = np.exp(-2j * np.pi * np.arange(half) / size)
        for start in range(0, n, size):
            even = X[..., start : start + half].copy()
            odd = X[..., start + half : start + size] * twiddle
            X[..., start : start + half] = even + odd
            X[..., start + half : start + size] = even - odd
        size *= 2
    return X


def spectrogram(signal, frame=256, hop=64):
    """Power in decibels of windowed frames, and the strongest bin of each."""
    window = np.hanning(frame)
    count = 1 + (len(signal) - frame) // hop
    frames = np.array([signal[i * hop : i * hop + frame] * window for i in range(count)])
    power = np.abs(radix2_fft(frames)[:, : frame // 2 + 1]) ** 2
    return 10 * np.log10(power + 1e-12), np.argmax(power, axis=1)


def lowpass_taps(count, cutoff):
    n = np.arange(count) - (count - 1) / 2
    taps = np.sinc(2 * cutoff * n) * np.hamming(count)
    return taps / taps.sum()


def fm_receiver(iq, offset, rate, decimation=8, taps=63):
    """Tune to a station, filter, decimate, demodulate and de-emphasise."""
    t = np.arange(iq.size) / rate
    baseband = iq * np.exp(-2j * np.pi * offset * t)
    filtered = np.convolve(baseband, lowpass_taps(taps, 0.5 / decimation), mode="same")
    channel = filtered[::decimation]
    audio = np.angle(channel[1:] * np.conj(channel[:-1]))

    alpha = 1 - np.exp(-decimation / (rate * 75e-6))
    out = np.empty_like(audio)
    state = 0.0
    for i, sample in enumerate(audio):
        state += alpha * (sample - state)
        out[i] = state
    out -= out.mean()
    return out / np.abs(out).max()


def nearest_qpsk(z):
    return (np.sign(z.real) + 1j * np.sign(z.imag)) / np.sqrt(2)


def lms_equalizer(received, training, order=11, mu=0.01):
    """An adaptive equaliser: trained on known symbols, then directed by its own decisions."""
    w = np.zeros(order, dtype=np.complex128)
    n_out = len(received) - order + 1
    symbols = np.zeros(n_out, dtype=np.complex128)
    errors = np.zeros(n_out)
    for n in range(n_out):
        x = received[n : n + order][::-1]
        y = np.vdot(w, x)
        wanted = training[n] if n < len(training) else nearest_qpsk(y)
        e = wanted - y
        w += mu * x * e.conjugate()
        symbols[n] = y
        errors[n] = abs(e) ** 2
    return symbols, w, 10 * np.log10(errors[-n_out // 4 :].mean())


def _spectrogram_inputs(rng, tiny):
    t = np.arange(40 if tiny else 160_000) / 16_000
    signal = np.sin(2 * np.pi * (200 + 300 * t) * t) + 0.1 * rng.standard_normal(t.size)
    return (signal, 8, 4) if tiny else (signal,)


def _noise(rng, n, scale):
    return scale * (rng.standard_normal(n) + 1j * rng.standard_normal(n))


def _fm_inputs(rng, tiny):
    rate, offset = 1.024e6, 2e5
    t = np.arange(100 if tiny else 600_000) / rate
    phase = 2 * np.pi * offset * t + 20 * np.sin(2 * np.pi * 1000 * t)
    iq = np.exp(1j * phase) + _noise(rng, t.size, 0.05)
    return (iq, offset, rate, 4, 9) if tiny else (iq, offset, rate)


def _lms_inputs(rng, tiny):
    n = 40 if tiny else 15_000
    sent = nearest_qpsk(_noise(rng, n, 1.0))
    received = np.convolve(sent, [1, 0.3 - 0.2j, 0.1j])[:n] + _noise(rng, n, 0.03)
    return received, sent[5 : n // 4]


PROGRAMS = {spectrogram: _spectrogram_inputs, fm_receiver: _fm_inputs, lms_equalizer: _lms_inputs}
