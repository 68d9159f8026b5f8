"""Train a convolutional network on MNIST or Fashion-MNIST, with `python` or under `mpirun`."""

import image_recipe

import gdeep

args = image_recipe.options(__doc__, epochs=16)

with gdeep.plain_errors():
    # Digits in photos lean and vary in size more than MNIST's. Clothes are always upright.
    for_digits = [gdeep.Augment(shift=0.08, rotate=15, scale=0.15)] if args.data == "mnist" else []
    layers = [
        gdeep.Rescale(1 / 255),
        *for_digits,
        *(gdeep.Conv2D(32, 3, padding="same"), gdeep.ReLU(), gdeep.MaxPool2D(2)),
        *(gdeep.Conv2D(64, 3, padding="same"), gdeep.ReLU(), gdeep.MaxPool2D(2)),
        *(gdeep.Flatten(), gdeep.Dropout(0.25), gdeep.Dense(256), gdeep.ReLU(), gdeep.Dropout(0.3)),
        *(gdeep.Dense(10), gdeep.Softmax()),
    ]
    image_recipe.train(args, layers, gdeep.AdamW, 0.003, loss=gdeep.CrossEntropy(0.05))
