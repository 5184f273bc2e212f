"""Object stores: S3, Azure and Google Cloud Storage."""
