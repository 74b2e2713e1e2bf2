"""All contact with the `lit` package: configs, discovery, scripts and formats."""
