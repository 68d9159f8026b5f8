"""Train LeNet with AdaGrad, and print the precision, recall and F1 of each class."""

import image_recipe

import gdeep

args = image_recipe.options(__doc__, epochs=12)

with gdeep.plain_errors():
    layers = [
        gdeep.Rescale(1 / 255),
        *(gdeep.Conv2D(6, 5, padding="same"), gdeep.ReLU(), gdeep.MaxPool2D(2)),
        *(gdeep.Conv2D(16, 5), gdeep.ReLU(), gdeep.MaxPool2D(2)),
        *(gdeep.Flatten(), gdeep.Dense(120), gdeep.ReLU(), gdeep.Dense(84), gdeep.ReLU()),
        *(gdeep.Dense(10), gdeep.Softmax()),
    ]
    image_recipe.train(args, layers, gdeep.AdaGrad, 0.05, table=True, loss=gdeep.CrossEntropy(0.05))
