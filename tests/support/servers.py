"""Real Ollama and llama-server processes on loopback, serving a small real model."""

import json
import os
import shutil
import signal
import socket
import subprocess

import httpx
import pytest

from tests.support.project import wait_until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
CONTEXT = 256
CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


def program(name):
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is not on the PATH")
    return path


class Server:
    """A process that can be killed, and started again on the same port."""

    def __init__(self, folder):
        self.folder = folder
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}

    def start(self):
        with (self.folder / f"{self.port}.log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, start_new_session=True
            )
        wait_until(self._is_up, 120)

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / f"{self.port}.log").read_text()[-2000:]
        try:
            return httpx.get(f"{self.url}/v1/models", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def kill(self):
        """Ollama's runner is a second process in the group."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *error):
        self.kill()

    def judge(self, **more):
        return {"name": "j", "model": "hosted_vllm/small", "api_base": f"{self.url}/v1", **more}


class Ollama(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.command = [program("ollama"), "serve"]
        self.environment |= {"OLLAMA_HOST": self.url, "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_NO_CLOUD": "1"}

    def import_model(self):
        """Make the model `small` from its safetensors. Return the GGUF file that this leaves."""
        from huggingface_hub import hf_hub_download

        # Ollama follows no link out of a folder, and the hub's cache is made of them.
        weights = self.folder / "weights"
        weights.mkdir()
        for name in MODEL_FILES:
            shutil.copy(hf_hub_download(MODEL, name), weights / name)
        modelfile = self.folder / "Modelfile"
        modelfile.write_text(
            f'FROM {weights}\nTEMPLATE """{CHATML}"""\nPARAMETER num_ctx {CONTEXT}\nPARAMETER num_thread 1\n'
        )
        create = [self.command[0], "create", "small", "-f", modelfile]
        subprocess.run(create, env=self.environment, check=True, capture_output=True)
        (manifest,) = (self.folder / "models/manifests").rglob("latest")
        (layer,) = [one for one in json.loads(manifest.read_bytes())["layers"] if one["mediaType"].endswith(".model")]
        return self.folder / "models/blobs" / layer["digest"].replace(":", "-")


class LlamaServer(Server):
    def __init__(self, folder, gguf, *options):
        super().__init__(folder)
        self.command = [program("llama-server"), "--model", gguf, "--alias", "small", "--offline", "--no-webui"]
        self.command += ["--host", "127.0.0.1", "--port", str(self.port), "--threads", "1"]
        self.command += ["--ctx-size", str(CONTEXT), *options]
