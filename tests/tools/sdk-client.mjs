// Publishes through a CMS's official SDK, as an automation does that only retries.
// Arguments: CMS URL TOKEN WORD COUNT HOW, where HOW is rest, graphql or upload. It is read from standard input, in the SDK's folder.
// Prints a line of JSON for each record: the title that was sent, the id and the title that came back, and each error's message.
import { setTimeout as sleep } from 'node:timers/promises';

const [cms, url, token, word, count, how] = process.argv.slice(-6);
const fileOf = ({ title }) => new File([title], `${title.replaceAll(' ', '-')}.txt`, { type: 'text/plain' });

const clients = {
  async strapi() {
    const client = (await import('@strapi/client')).strapi({ baseURL: `${url}/api`, auth: token });
    const atRoot = (await import('@strapi/client')).strapi({ baseURL: url, auth: token });
    const headers = { 'content-type': 'application/json' };
    const query = `mutation Save($data: ArticleInput!, $status: PublicationStatus) {
      saved: createArticle(data: $data, status: $status) { documentId heading: title } }`;
    return {
      async rest(fields, isDraft) {
        const { data } = await client.collection('articles').create(fields, isDraft ? { status: 'draft' } : {});
        return [data.documentId, data.title];
      },
      async graphql(data, isDraft) {
        const body = JSON.stringify({ query, variables: { data, status: isDraft ? 'DRAFT' : 'PUBLISHED' } });
        const { saved } = (await (await atRoot.fetch('/graphql', { method: 'POST', body, headers })).json()).data;
        return [saved.documentId, saved.heading];
      },
      async upload(fields) {
        const [file] = await client.files.upload(fileOf(fields), { fileInfo: { name: fields.title } });
        return [file.id, file.name];
      },
    };
  },
  async directus() {
    const sdk = await import('@directus/sdk');
    const client = sdk.createDirectus(url).with(sdk.staticToken(token)).with(sdk.rest()).with(sdk.graphql());
    const withStatus = (fields, isDraft) => ({ ...fields, status: isDraft ? 'draft' : 'published' });
    const query = 'mutation($data: create_articles_input!) { saved: create_articles_item(data: $data) { id heading: title } }';
    return {
      async rest(fields, isDraft) {
        const item = await client.request(sdk.createItem('articles', withStatus(fields, isDraft)));
        return [item.id, item.title];
      },
      async graphql(fields, isDraft) {
        const { saved } = await client.query(query, { data: withStatus(fields, isDraft) });
        return [saved.id, saved.heading];
      },
      async upload(fields) {
        const form = new FormData();
        form.append('title', fields.title);
        form.append('file', fileOf(fields));
        const file = await client.request(sdk.uploadFiles(form));
        return [file.id, file.title];
      },
    };
  },
  async payload() {
    const { PayloadSDK } = await import('@payloadcms/sdk');
    const client = new PayloadSDK({ baseURL: `${url}/api`, baseInit: { headers: { authorization: `users API-Key ${token}` } } });
    return {
      async rest(fields, draft) {
        const data = { ...fields, _status: draft ? 'draft' : 'published' };
        const document = await client.create({ collection: 'articles', data, draft });
        return [document.id, document.title];
      },
      async upload(fields) {
        const document = await client.create({ collection: 'media', data: { title: fields.title }, file: fileOf(fields) });
        return [document.id, document.title];
      },
    };
  },
  // Wagtail has no SDK.
  async wagtail() {
    const pixel = Buffer.from('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7', 'base64');
    async function post(path, body) {
      const response = await fetch(`${url}/api/v3/${path}/`, { method: 'POST', body, headers: { authorization: `Bearer ${token}` } });
      if (!response.ok) throw new Error(await response.text());
      const { id, title } = await response.json();
      return [id, title];
    }
    return {
      rest(fields, isDraft) {
        const meta = { type: process.env.CMS_PAGE_TYPE, parent_id: Number(process.env.CMS_PARENT_ID), action: isDraft ? null : 'publish' };
        return post('pages', new Blob([JSON.stringify({ meta, ...fields })], { type: 'application/json' }));
      },
      upload(fields) {
        const form = new FormData();
        form.append('title', fields.title);
        form.append('file', new Blob([pixel]), `${fields.title}.gif`);
        return post('images', form);
      },
    };
  },
};

const create = (await clients[cms]())[how];

// Of each four, two have a slug and two are drafts.
async function publish(number) {
  const sent = `${word} ${String(number).padStart(3, '0')}`;
  const fields = { title: sent, body: `Text ${number}: «déjà» & more`, slug: number % 4 < 2 ? `${word}-${number}` : undefined };
  const errors = [];
  while (errors.length < 60) {
    try {
      const [id, title] = await create(fields, number % 2 === 1);
      return console.log(JSON.stringify({ sent, id: String(id), title, errors }));
    } catch (error) {
      errors.push(error.message);
      await sleep(250);
    }
  }
  throw new Error(`${sent}: ${errors.at(-1)}`);
}

const numbers = Array.from({ length: Number(count) }).keys();
await Promise.all(Array.from({ length: 4 }, async () => {
  for (const number of numbers) await publish(number);
}));
