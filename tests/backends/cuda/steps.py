"""Small repeating steps. Each reads the clock once, at its start, and the script once more at its end."""

from dslc.runtime.session import Session

# The rate, the seed and the input change in each step. Every step's scores are kept, and looked at only in the end.
_TRAINING = """
kept = list()
for (step in 1:steps) {
  start = time()
  X = data * (rand(rows=nrow(data), cols=ncol(data), seed=step) > 0.1) + step / 100
  [loss, gradients] = grad("loss_of", model, X, Y)
  for (i in 1:length(model)) model[i] = as.matrix(model[i]) - rate / sqrt(step) * as.matrix(gradients[i])
  kept = append(kept, X %*% t(X) * loss)
  print(loss)
}
start = time()
for (step in 1:steps) print(sum(as.matrix(kept[step])))
"""

TRANSFORMER = (
    """
source("nn/layers/softmax_cross_entropy_loss.dml") as xent
source("nn/layers/softmax.dml") as softmax
normed = function(matrix[double] X) return (matrix[double] out) { out = X / sqrt(rowMeans(X ^ 2) + 1e-5) }
loss_of = function(list[unknown] model, matrix[double] X, matrix[double] Y) return (double loss) {
  X = matrix(X, rows=24, cols=32)
  N = normed(X)
  scores = einsum("(b t) (h d), (b s) (h d) -> (b h t) s", N %*% model[[1]], N %*% model[[2]], b=2, h=2)
  X = X + einsum("(b h t) s, (b s) (h d) -> (b t) (h d)", softmax::forward(scores / 4), N %*% model[[3]], b=2, h=2)
  X = X + tanh(normed(X) %*% model[[4]]) %*% model[[5]]
  loss = xent::forward(X %*% model[[6]], Y)
}
model = list()
for (i in 1:6) model = append(model, rand(rows=32, cols=ifelse(i < 6, 32, 12), min=-0.2, max=0.2, seed=10 + i))
data = rand(rows=2, cols=12 * 32, pdf="normal", seed=2)
Y = rand(rows=24, cols=12, seed=3)
Y = Y == rowMaxs(Y)
rate = 0.5
steps = $steps
"""
    + _TRAINING
)

RESIDUAL_NETWORK = (
    """
source("nn/layers/softmax_cross_entropy_loss.dml") as xent
layer = function(matrix[double] X, matrix[double] W, int side) return (matrix[double] out) {
  out = conv2d(X, W, input_shape=[4, 3, 4, 4], filter_shape=[3, 3, side, side], stride=[1, 1],
               padding=[side %/% 2, side %/% 2])
}
loss_of = function(list[unknown] model, matrix[double] X, matrix[double] Y) return (double loss) {
  X = X + layer(max(layer(X, as.matrix(model[1]), 3), 0), as.matrix(model[2]), 1)
  loss = xent::forward(layer(X, as.matrix(model[3]), 3) %*% as.matrix(model[4]), Y)
}
model = list(rand(3, 27, -0.3, 0.3, seed=1), rand(3, 3, -1, 1, seed=2), rand(3, 27, -0.3, 0.3, seed=3),
             rand(48, 5, -0.2, 0.2, seed=4))
data = rand(rows=4, cols=48, pdf="normal", seed=5)
Y = rand(rows=4, cols=5, seed=6)
Y = Y == rowMaxs(Y)
rate = 0.05
steps = $steps
"""
    + _TRAINING
)

DECODER = """
source("nn/layers/softmax.dml") as softmax
W = rand(rows=16, cols=48, min=-1, max=1, seed=1)
K = rand(rows=100, cols=16, seed=2); V = rand(rows=100, cols=16, seed=3); x = rand(rows=1, cols=16, seed=4)
for (place in 34:(33 + $steps)) {
  start = time()
  qkv = x %*% W
  K[place, ] = qkv[, 17:32]; V[place, ] = qkv[, 33:48]
  context = 0 * x
  for (head in 0:1) {
    first = 8 * head + 1; last = first + 7
    weights = softmax::forward(qkv[, first:last] %*% t(K[1:place, first:last]))
    context[, first:last] = weights %*% V[1:place, first:last]
  }
  x = tanh(0.3 * x + 0.1 * context)
  print(sum(x))
}
start = time()
"""


def numbers(outcome):
    assert outcome.status == 0, outcome.err
    return list(map(float, outcome.out.split()))


def count_steps(stand_in, monkeypatch):
    """Gives a list that gets the launches, graph launches, captures and waits of each step."""
    counts, synchronize = [], Session.synchronize

    def count(session):
        synchronize(session)
        counts.append(
            (stand_in.launches, stand_in.calls.pop("graph", 0), stand_in.calls.pop("capture", 0), stand_in.waits)
        )
        stand_in.reset_counts()

    monkeypatch.setattr(Session, "synchronize", count)
    return counts
