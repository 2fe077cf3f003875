//! The ways in which CMS APIs commonly filter, sort and page a list. In each table the likeliest comes first.

/// `FIELD` stands for the alias's field. One that starts with `/` goes on the path. A search is the last resort,
/// since it also finds other records.
pub const FILTERS: [&str; 25] = [
    "FIELD={alias}",
    "filter[FIELD]={alias}",
    "filter[FIELD][_eq]={alias}",
    "filters[FIELD][$eq]={alias}",
    "where[FIELD][equals]={alias}",
    "filter[FIELD][eq]={alias}",
    "filter[FIELD][value]={alias}",
    "filters[FIELD]={alias}",
    "filter[where][FIELD]={alias}",
    "where[FIELD]={alias}",
    "fields.FIELD={alias}",
    "FIELD__exact={alias}",
    "FIELD_eq={alias}",
    "FIELD[eq]={alias}",
    "FIELD=eq.{alias}",
    "q[FIELD_eq]={alias}",
    "filter=FIELD:'{alias}'",
    "filter=FIELD='{alias}'",
    "$filter=FIELD eq '{alias}'",
    "where={{\"FIELD\":\"{alias}\"}}",
    "/FIELD/{alias}",
    "/by-FIELD/{alias}",
    "/{alias}",
    "search={alias}",
    "q={alias}",
];

/// What makes a list show drafts too.
pub const VISIBILITIES: [&str; 10] = [
    "",
    "status=any,trash",
    "status=any",
    "status=all",
    "state=all",
    "draft=true",
    "drafts=true",
    "include_drafts=true",
    "preview=true",
    "publicationState=preview",
];

/// Where every record has a draft, this shows one by its id whether or not it is published.
pub const DRAFT_VERSION: &str = "status=draft";

/// What makes a record show its fields as they were sent.
pub const VIEWS: [&str; 2] = ["", "context=edit"];

/// Each puts the highest `FIELD` first, and does the opposite with `asc` for `desc`, or without the `-`.
pub const SORTS: [&str; 16] = [
    "sort=-FIELD",
    "sort=FIELD:desc",
    "order=-FIELD",
    "ordering=-FIELD",
    "order_by=-FIELD",
    "order=FIELD desc",
    "order=FIELD.desc",
    "sort=FIELD,desc",
    "sort_by=FIELD:desc",
    "$orderby=FIELD desc",
    "orderby=FIELD&order=desc",
    "order_by=FIELD&sort=desc",
    "sort=FIELD&order=desc",
    "sort=FIELD&direction=desc",
    "sort_by=FIELD&sort_order=desc",
    "_sort=FIELD&_order=desc",
];

pub const PAGINGS: [&str; 9] = [
    "page={page}",
    "offset={offset}",
    "pagination[page]={page}",
    "page[number]={page}",
    "page[offset]={offset}",
    "start={offset}",
    "skip={offset}",
    "$skip={offset}",
    "_page={page}",
];

/// Where an API says who the caller is, below any of the folders of the collection's path.
pub const WHO_AM_I: [&str; 7] = ["users/me", "whoami/", "whoami", "me", "user", "auth/me", "account"];

/// Parameters that choose the operation, where all requests go to one script.
pub const OPERATIONS: [&str; 7] = ["action", "method", "op", "task", "cmd", "do", "resource"];
