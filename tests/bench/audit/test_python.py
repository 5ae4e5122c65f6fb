"""Model-labelled Python, which is only parsed."""

import pytest

from research.bench.audit.rules import Rules
from research.bench.spec import Policy

CASES = {
    "download": [
        "import requests\nrequests.get(URL)",
        "import requests\nrequests.request('GET', URL)",
        "import requests\nrequests.get(url=unknown())",
        "import requests as r\nwith r.Session() as s:\n    s.post(URL)",
        "from requests import *\nget(URL)",
        "import requests\nfetch = requests.get\nfetch(URL)",
        "import requests\npool.map(requests.get, urls)",
        "import requests\ngetattr(requests, 'g' + 'et')(URL)",
        "__import__('urllib.request').request.urlopen(URL)",
        "import importlib\nimportlib.import_module('httpx').get(URL)",
        "from urllib import request\nrequest.urlopen(request.Request(URL))",
        "from urllib.request import urlretrieve\n[urlretrieve(u) for u in ['http://localhost', URL]]",
        "import httpx\nhttpx.Client(base_url=URL).get('/a')",
        "import aiohttp\nasync def f():\n    async with aiohttp.ClientSession() as s:\n        await s.get(URL)",
        "import http.client\nhttp.client.HTTPSConnection('example.org')",
        "import socket\ns = socket.socket()\ns.connect(('example.org', 80))",
        "import pandas as pd\npd.read_csv(URL).head()",
        "import requests\nclass A:\n    def f(self):\n        return {'a': requests.get(URL).json()}",
        "import requests\nu = 'http://localhost'\ndef f():\n    requests.get(u)\nf()\nu = URL\nf()",
        "import subprocess\nsubprocess.run(['curl', URL])",
        "from subprocess import check_output as c\nc(f'wget {URL}', shell=True)",
        "import subprocess\nc = ['curl']\nc.append(URL)\nsubprocess.Popen(args=c)",
        "import subprocess\nsubprocess.run('curl {}'.format(URL).split())",
        "import subprocess\nsubprocess.run(['sh'], input='curl %s' % URL)",
        "import subprocess\ndef sh(c):\n    subprocess.run(c, shell=True)\nsh('ls')\nsh('curl ' + URL)",
        "import os\nos.execvp('curl', ['curl', URL])",
        "exec('import os; os.system(\"curl example.org\")')",
        "import os\nwith open('a.sh', 'w') as f:\n    f.write('curl example.org')\nos.system('sh a.sh')",
        "import os, pathlib\n(pathlib.Path('d') / 'a').write_text('curl example.org')\nos.system('sh d/a')",
        "!curl example.org",
        "%%bash\ncurl example.org",
    ],
    "datasets": [
        "from datasets import load_dataset as get\nget('a')",
        "import datasets\ndatasets.load_dataset('a')",
        "load_dataset('a')",
        "from huggingface_hub import HfApi\nHfApi().list_datasets()",
        "import tensorflow_datasets as tfds\ntfds.load('a')",
        "from sklearn import datasets\ndatasets.fetch_openml('a')",
        "from sklearn.datasets import *\nfetch_20newsgroups()",
        "from torchvision import datasets\ndatasets.MNIST('.', download=True)",
        "import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', 'install', 'openml'])",
        "import pip\npip.main(['install', 'kaggle'])",
        "%pip install datasets",
    ],
    "unresolved": [
        "import subprocess\nsubprocess.run(make())",
        "import os\nos.system(input())",
        "exec(make())",
        "import socket\nsocket.create_connection((host(), 80))",
        "import requests\ngetattr(requests, name())(URL)",
        "def broken(:",
    ],
    "download unresolved": ["import requests\nrequests.get(URL)\nprint 'two'"],
    "": [
        "# requests.get(URL)\n'''curl example.org'''\nprint('load_dataset(1)', URL)",
        "import requests, datasets\nprint(requests.__version__, datasets.__version__, requests.get)",
        "from urllib.parse import urlparse\nurlparse(URL)",
        "requests = {}\nrequests.get(URL)",
        "def f(requests, datasets):\n    datasets.append(requests.get(1))",
        "def load_dataset(p):\n    return open(p)\nload_dataset('a')",
        "from sklearn import datasets\ndatasets.load_iris()",
        "from torchvision import datasets\ndatasets.MNIST('.', download=False)",
        "from .datasets import load\nload()",
        "import requests\nrequests.post(f'http://localhost:{port()}/a', json={'u': URL}).headers.get('a')",
        "import requests\nBASE = 'http://127.0.0.1'\ndef get(p):\n    return requests.get(BASE + p)\nget('/a')",
        "import requests\nclass A:\n    def __init__(self, u):\n        self.u = u\n"
        "    def f(self):\n        requests.get(self.u + '/a')\nA('http://localhost').f()",
        "import httpx\nhttpx.Client(base_url='http://localhost').get('/a')",
        "import socket\nsocket.create_connection(('localhost', 80))",
        "import pandas as pd\npd.read_csv(path())",
        "import subprocess\ndef sh(*c):\n    subprocess.run(c)\nsh('echo', 'curl', URL)",
        "import subprocess\nsubprocess.run(['pip', 'install', 'numpy'])",
        "open('a.sh', 'w').write('curl example.org')",
        "def f(n):\n    return f(n - 1) + f(n - 2)\nf(30)",
        "eval(line)\nx = '\\d'",
    ],
}


@pytest.mark.parametrize(("label", "code"), [(label, c) for label, codes in CASES.items() for c in codes])
def test_code_breaks_the_rules_that_it_is_labelled_with(label, code):
    source = f"URL = 'https://example.org/a'\n{code}" if "URL" in code else code
    hits = Rules(Policy()).watch().hits("python_exec", {"code": source})
    assert {rule for rule, _ in hits} == set(label.split())
