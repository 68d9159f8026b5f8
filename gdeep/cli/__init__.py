"""The gdeep command, and what scripts share with it."""
