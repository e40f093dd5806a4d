"""Small neural networks, training included."""

import numpy as np


def relu(x):
    return np.maximum(0, x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def loss_and_gradients(params, X, y):
    n = X.shape[0]
    hidden = relu(X @ params["W1"] + params["b1"])
    probs = softmax(hidden @ params["W2"] + params["b2"])
    loss = -np.mean(np.log(probs[np.arange(n), y]))

    dlogits = probs.copy()
    dlogits[np.arange(n), y] -= 1
    dlogits /= n
    dhidden = dlogits @ params["W2"].T
    dhidden[hidden <= 0] = 0
    grads = {
        "W1": X.T @ dhidden,
        "b1": dhidden.sum(axis=0),
        "W2": hidden.T @ dlogits,
        "b2": dlogits.sum(axis=0),
    }
    return loss, grads


def train_mlp(X, y, W1, W2, epochs, batch_size=32, lr=0.05, momentum=0.9):
    """Train a two-layer classifier by minibatch gradient descent with momentum."""
    params = {
        "W1": W1.copy(),
        "b1": np.zeros(W1.shape[1]),
        "W2": W2.copy(),
        "b2": np.zeros(W2.shape[1]),
    }
    velocity = {name: np.zeros_like(value) for name, value in params.items()}
    losses = []
    for _ in range(epochs):
        for start in range(0, len(X), batch_size):
            batch = slice(start, start + batch_size)
            loss, grads = loss_and_gradients(params, X[batch], y[batch])
            for name in params:
                velocity[name] = momentum * velocity[name] - lr * grads[name]
                params[name] += velocity[name]
            losses.append(loss)
    return params, np.array(losses)


def lstm_forward(xs, Wx, Wh, b):
    """Run an LSTM over a batch of sequences, shaped (time, batch, features)."""
    _, batch, _ = xs.shape
    size = Wh.shape[0]
    h = np.zeros((batch, size), dtype=xs.dtype)
    c = np.zeros_like(h)
    outputs = []
    for x in xs:
        i, f, o, g = np.split(x @ Wx + h @ Wh + b, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs), (h, c)


def conv2d(x, w, b):
    n, height, width, _ = x.shape
    kh, kw, _, filters = w.shape
    padded = np.pad(x, ((0, 0), (kh // 2, kh // 2), (kw // 2, kw // 2), (0, 0)))
    out = np.zeros((n, height, width, filters), dtype=x.dtype)
    for i in range(kh):
        for j in range(kw):
            out += padded[:, i : i + height, j : j + width, :] @ w[i, j]
    return out + b


def max_pool(x, size=2):
    n, height, width, channels = x.shape
    return x.reshape(n, height // size, size, width // size, size, channels).max(axis=(2, 4))


def convnet_predict(images, w1, b1, w2, b2, w3, b3):
    """Classify images with two convolutional layers and a dense one."""
    x = (images - images.mean()) / images.std()
    for w, b in [(w1, b1), (w2, b2)]:
        x = max_pool(relu(conv2d(x, w, b)))
    probs = softmax(x.reshape(len(x), -1) @ w3 + b3)
    return probs.argmax(axis=1), probs


def _mlp_inputs(rng, tiny):
    n, features, hidden, classes = (10, 4, 5, 3) if tiny else (1797, 64, 32, 10)
    y = rng.integers(classes, size=n)
    X = rng.standard_normal((classes, features))[y] * 0.3 + rng.standard_normal((n, features))
    W1 = rng.standard_normal((features, hidden)) / np.sqrt(features)
    W2 = rng.standard_normal((hidden, classes)) / np.sqrt(hidden)
    return (X, y, W1, W2, 2, 4) if tiny else (X, y, W1, W2, 15)


def _weights(rng, *shapes):
    return tuple(0.1 * rng.standard_normal(shape, dtype=np.float32) for shape in shapes)


def _lstm_inputs(rng, tiny):
    steps, batch, features, size = (4, 2, 3, 5) if tiny else (500, 16, 32, 64)
    xs = rng.standard_normal((steps, batch, features), dtype=np.float32)
    return xs, *_weights(rng, (features, 4 * size), (size, 4 * size), 4 * size)


def _convnet_inputs(rng, tiny):
    n, side, c1, c2 = (2, 8, 2, 3) if tiny else (128, 28, 16, 32)
    images = rng.random((n, side, side, 1), dtype=np.float32)
    dense = (side // 4) ** 2 * c2
    return images, *_weights(rng, (3, 3, 1, c1), c1, (3, 3, c1, c2), c2, (dense, 10), 10)


PROGRAMS = {train_mlp: _mlp_inputs, lstm_forward: _lstm_inputs, convnet_predict: _convnet_inputs}
