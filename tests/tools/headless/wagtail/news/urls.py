from django.urls import include, path
from wagtail.api.v3.urls import api

urlpatterns = [
    path("api/v3/", api.urls),
    path("admin/", include("wagtail.admin.urls")),
    path("documents/", include("wagtail.documents.urls")),
    path("", include("wagtail.urls")),
]
