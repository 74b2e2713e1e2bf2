"""Every change that we make to the `lit` package."""
