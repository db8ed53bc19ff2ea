"""The S3 client: quick to report a wrong address, and patient with a busy store."""

from functools import cache

import fsspec

from cage_ray.errors import InfrastructureError, InputError

_FIRST_CONTACT_ATTEMPTS = 3
_ATTEMPTS = 25  # With botocore's waits, about five minutes.


@cache
def connect_to(bucket: str) -> fsspec.AbstractFileSystem:
    from botocore import exceptions

    try:
        _client(_FIRST_CONTACT_ATTEMPTS).call_s3("head_bucket", Bucket=bucket)
    except FileNotFoundError, exceptions.ParamValidationError:
        raise InputError(
            f"The bucket '{bucket}' does not exist. Check its name, or create it."
        ) from None
    except exceptions.NoCredentialsError:
        raise InputError(
            f"There are no AWS credentials for the bucket '{bucket}'. "
            "Give every machine a role or keys."
        ) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise InfrastructureError(
            f"S3 cannot be reached ({error}). Check the network, and AWS_ENDPOINT_URL."
        ) from None
    except OSError:
        pass  # It answered. It is busy, or lets us use only a part of the bucket.
    return _client(_ATTEMPTS)


def _client(attempts: int) -> fsspec.AbstractFileSystem:
    client = fsspec.filesystem(
        "s3",
        use_listings_cache=False,  # Other processes write here too.
        config_kwargs={"retries": {"mode": "standard", "total_max_attempts": attempts}},
    )
    if attempts == _FIRST_CONTACT_ATTEMPTS:
        client.retries = 1  # s3fs has a loop of its own around botocore's.
    return client
