"""EC2, S3, IAM and CloudFormation from moto, with a test host booted for each instance."""

import logging
import os
import subprocess
import threading
import time

import boto3
from werkzeug.serving import make_server

from tests.cluster.hosts import CHECKOUT, GATEWAY
from tests.mock_s3 import moto_app

ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{GATEWAY}:5000",
    "AWS_ACCESS_KEY_ID": "simulated",
    "AWS_SECRET_ACCESS_KEY": "simulated-secret",
    "AWS_DEFAULT_REGION": "us-west-2",
}


class SimulatedAws:
    def __init__(self, network):
        self.network, self.laptop = network, None
        network.environment |= ENVIRONMENT
        os.environ.update(ENVIRONMENT)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        app = moto_app()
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
