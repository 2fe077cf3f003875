module.exports = require('@strapi/strapi').factories.createCoreService('api::poll-entry.poll-entry');
