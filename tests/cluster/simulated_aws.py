"""EC2, S3, IAM and CloudFormation from moto, with a test host booted for each instance."""

import logging
import os
import subprocess
import threading
import time

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.cluster.hosts import CHECKOUT, GATEWAY

ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{GATEWAY}:5000",
    "AWS_ACCESS_KEY_ID": "simulated",
    "AWS_SECRET_ACCESS_KEY": "simulated-secret",
    "AWS_DEFAULT_REGION": "us-west-2",
}


def _with_amazons_reply(app):
    """moto names its reply to a finished upload differently from S3, and pyarrow checks the name."""

    def serve(environ, start_response):
        def start(status, headers, *rest):
            return start_response(status, [h for h in headers if h[0].lower() != "content-length"], *rest)

        if environ["REQUEST_METHOD"] != "POST" or "uploadId" not in environ["QUERY_STRING"]:
            return app(environ, start_response)
        return [b"".join(app(environ, start)).replace(b"UploadResponse", b"UploadResult")]

    return serve


class SimulatedAws:
    def __init__(self, network):
        self.network, self.laptop = network, None
        network.environment |= ENVIRONMENT
        os.environ.update(ENVIRONMENT)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        app = _with_amazons_reply(DomainDispatcherApplication(create_backend_app))
        threading.Thread(target=make_server(GATEWAY, 5000, app, threaded=True).serve_forever, daemon=True).start()
        self.ec2, stacks = boto3.client("ec2"), boto3.client("cloudformation")
        stacks.create_stack(
            StackName="qasearch",
            TemplateBody=(CHECKOUT / "cluster/aws.yaml").read_text(),
            Parameters=[{"ParameterKey": "MyAddress", "ParameterValue": "172.31.250.1"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        self.bucket = stacks.describe_stacks()["Stacks"][0]["Outputs"][0]["OutputValue"]
        self.image = self.ec2.describe_images()["Images"][0]["ImageId"]
        threading.Thread(target=self._watch, daemon=True).start()

    def instances(self):
        found = self.ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running", "pending"]}])
        return {i["PrivateIpAddress"]: i for reservation in found["Reservations"] for i in reservation["Instances"]}

    def terminate(self, address):
        self.network.hosts[address].destroy()
        self.ec2.terminate_instances(InstanceIds=[self.instances()[address]["InstanceId"]])

    def _watch(self):
        booted = {}
        while True:
            instances = self.instances()
            for address in instances.keys() - booted.keys():
                key = self.laptop.home / f".ssh/{instances[address]['KeyName']}.pem"
                public = subprocess.check_output(["ssh-keygen", "-y", "-f", key], text=True)
                booted[address] = self.network.boot(address, public, shared=False)
            for address in booted.keys() - instances.keys():
                booted.pop(address).destroy()
            time.sleep(1)
