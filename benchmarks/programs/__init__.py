"""The peers' whole programs, each the counterpart of a command of gdeep's."""
