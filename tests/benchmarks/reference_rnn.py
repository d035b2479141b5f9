"""The post's recipe, word by word with dense gradients and torch's SGD.

It shares no code with the script. The tests hold the script's weights against it, and the
benchmark uses it as the baseline.
"""

import torch
from torch import nn


class ReferenceRNN(nn.Module):
    def __init__(self, vocabulary_size, class_count, activation=None):
        super().__init__()
        self.word_embeddings = nn.Embedding(vocabulary_size, 50)
        self.i2h = nn.Linear(60, 10)
        self.i2o = nn.Linear(60, class_count)
        self.activation = activation

    def forward(self, word_id, hidden):
        combined = torch.cat((self.word_embeddings(word_id), hidden), dim=1)
        hidden = self.i2h(combined)
        if self.activation:
            hidden = self.activation(hidden)
        return torch.log_softmax(self.i2o(combined), dim=1), hidden

    def forward_sequence(self, word_ids):
        hidden = torch.zeros(1, 10)
        for word_id in word_ids:
            log_probs, hidden = self(torch.tensor([word_id]), hidden)
        return log_probs


def encode_texts(texts):
    """Return each text as token ids, in order of first occurrence, and the vocabulary size."""
    ids = {}
    return [[ids.setdefault(word, len(ids)) for word in text] for text in texts], len(ids)


def train_reference_model(model, texts, targets, epochs=1, batch_size=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    criterion = nn.NLLLoss()
    for _ in range(epochs):
        for count, (word_ids, target) in enumerate(zip(texts, targets, strict=True), start=1):
            criterion(model.forward_sequence(word_ids), torch.tensor([target])).backward()
            if count % batch_size == 0 or count == len(texts):
                optimizer.step()
                optimizer.zero_grad()
