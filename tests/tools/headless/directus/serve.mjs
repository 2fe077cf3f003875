import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { createCollection, createDirectus, createPolicy, createUser, rest, staticToken } from '@directus/sdk';

const [full, url] = [randomUUID(), `http://127.0.0.1:${process.env.PORT}`];
Object.assign(process.env, {
  HOST: '127.0.0.1',
  PUBLIC_URL: url,
  DB_CLIENT: 'sqlite3',
  DB_FILENAME: 'site.db',
  ADMIN_EMAIL: 'admin@example.com',
  ADMIN_PASSWORD: randomUUID(),
  ADMIN_TOKEN: full,
  CACHE_ENABLED: 'true', // and never purged, which is its default
  TELEMETRY: 'false',
  AI_ENABLED: 'false',
  PRESSURE_LIMITER_ENABLED: 'false', // it answers 503 on a busy machine
});
fs.mkdirSync('uploads');
fs.mkdirSync('extensions');

// Not the `directus` command, which checks for updates.
execFileSync(process.execPath, ['node_modules/@directus/api/dist/cli/run.js', 'bootstrap'], { stdio: 'inherit' });
const { default: emitter } = await import('@directus/api/emitter');
const { startServer } = await import('@directus/api/server');
await new Promise((listening) => {
  emitter.onAction('server.start', listening);
  startServer();
});

const cms = createDirectus(url).with(staticToken(full)).with(rest());
const field = (name, type, schema = {}) => ({ field: name, type, schema, meta: {} });
await cms.request(createCollection({
  collection: 'articles',
  schema: {},
  meta: {},
  fields: [
    field('id', 'integer', { is_primary_key: true, has_auto_increment: true }),
    field('title', 'string'),
    field('slug', 'string'),
    field('body', 'text'),
    field('status', 'string', { default_value: 'draft' }),
  ],
}));
await cms.request(createCollection({
  collection: 'votes',
  schema: {},
  meta: {},
  fields: [
    { ...field('id', 'uuid', { is_primary_key: true }), meta: { special: ['uuid'] } },
    field('title', 'string'),
    field('slug', 'string'),
    field('code', 'string'),
    field('language', 'string'),
    field('parent', 'string'),
    field('at', 'timestamp'),
  ],
}));

async function userWith(name, permissions) {
  const [token, policy] = [randomUUID(), await cms.request(createPolicy({ name, permissions }))];
  await cms.request(createUser({ email: `${name}@example.com`, token, policies: [{ policy: policy.id }] }));
  return token;
}
const may = (action, collection, more) => ({ collection, action, fields: ['*'], ...more });
const variables = {
  CMS_TOKEN: full,
  CMS_PASSWORD: process.env.ADMIN_PASSWORD,
  CMS_WRITER_TOKEN: await userWith('writer', [may('create', 'articles')]),
  CMS_NARROW_TOKEN: await userWith('narrow', [
    may('create', 'articles'),
    may('read', 'articles', { permissions: { status: { _eq: 'published' } } }),
    may('create', 'votes', { fields: ['title'] }),
    may('read', 'votes'),
  ]),
};
fs.writeFileSync('ready', Object.entries(variables).map(([name, value]) => `${name}=${value}\n`).join(''));
