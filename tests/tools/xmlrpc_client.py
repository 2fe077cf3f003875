"""Makes one post or file with Python's XML-RPC client, and retries after any error."""

import os
import sys
import time
import xmlrpc.client

url, password, kind, word = sys.argv[1:]
site = xmlrpc.client.ServerProxy(f"{url}/xmlrpc.php")


def create():
    if kind == "post":
        now = xmlrpc.client.DateTime(time.gmtime())
        return site.wp.newPost(0, "admin", password, {"post_title": word, "post_date_gmt": now})
    bits = xmlrpc.client.Binary(word.encode() * (1 + os.getpid() % 997))
    return site.wp.uploadFile(0, "admin", password, {"name": f"{word}.txt", "type": "text/plain", "bits": bits})["id"]


for _ in range(10):
    try:
        print(create())
        break
    except xmlrpc.client.Error as error:
        print(error)
        time.sleep(1)
else:
    sys.exit(1)
