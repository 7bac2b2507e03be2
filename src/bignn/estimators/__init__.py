"""The scikit-learn faces of bignn."""
