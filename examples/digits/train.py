"""Train a small network to read digits. It needs scikit-learn, and also runs on its own."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

from jobledger import trial

EPOCHS = 40

chosen = trial.parameters(learning_rate=1e-3, hidden_units=32, alpha=1e-4)
images, labels = load_digits(return_X_y=True)
train, held_out, train_labels, held_out_labels = train_test_split(
    images / 16, labels, random_state=0, stratify=labels
)
model = MLPClassifier(
    hidden_layer_sizes=[chosen["hidden_units"]],
    learning_rate_init=chosen["learning_rate"],
    alpha=chosen["alpha"],
    batch_size=16,
    random_state=0,
)
for _ in range(EPOCHS):
    model.partial_fit(train, train_labels, classes=range(10))
    accuracy = model.score(held_out, held_out_labels)
    trial.report(accuracy=accuracy, loss=model.loss_)
trial.finish(accuracy=accuracy)
