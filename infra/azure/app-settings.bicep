// App Service replaces all app settings on a deploy. So the existing ones are merged in, and the template's own go last.

param siteName string

@secure()
param existing object

@secure()
param owned object

resource site 'Microsoft.Web/sites@2022-09-01' existing = {
  name: siteName
}

resource settings 'Microsoft.Web/sites/config@2022-09-01' = {
  parent: site
  name: 'appsettings'
  properties: union(existing, owned)
}
