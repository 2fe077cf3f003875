// Makes one post or file with the `wpapi` package, and retries after any error. NODE_PATH must lead to the package.
const WPAPI = require("wpapi");

const [url, password, kind, word] = process.argv.slice(2);
const site = new WPAPI({ endpoint: `${url}/wp-json`, username: "admin", password });

function create() {
  if (kind === "post") return site.posts().create({ title: word, content: `${word}ly`, status: "publish" });
  return site.media().file(Buffer.from(word.repeat(1 + (process.pid % 997))), `${word}.txt`).create();
}

async function main() {
  for (let attempt = 0; attempt < 10; attempt++) {
    try {
      return console.log((await create()).id);
    } catch (error) {
      console.log(error.message);
      await new Promise((resume) => setTimeout(resume, 300));
    }
  }
  process.exitCode = 1;
}

main();
