"""From users' tables, sheets, masks and captures to a training set."""
