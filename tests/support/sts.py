"""A MinIO identity with a policy of its own, through its STS endpoint."""

import botocore.config
import botocore.session

from .s3 import KEY, KEY_ID


def assume_role(server, policy):
    """Storage options whose credentials may do only what the policy (JSON text) allows."""
    sts = botocore.session.Session().create_client(
        "sts",
        "us-east-1",
        endpoint_url=server.endpoint,
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=KEY,
        config=botocore.config.Config(proxies={}),
    )
    try:
        role = sts.assume_role(RoleArn="arn:aws:iam::0:role/ignored", RoleSessionName="test", Policy=policy)
    finally:
        sts.close()
    issued = role["Credentials"]
    return server.options | {
        "key": issued["AccessKeyId"],
        "secret": issued["SecretAccessKey"],
        "token": issued["SessionToken"],
    }
