// One Weir instance on App Service, with PostgreSQL on a private network.

@description('The app\'s name, which is also the first part of its host name.')
param name string

@description('The container image, such as registry.example.com/weir:0.1.0.')
param image string

@secure()
param postgresPassword string

param location string = resourceGroup().location

resource network 'Microsoft.Network/virtualNetworks@2022-07-01' = {
  name: '${name}-network'
  location: location
  properties: {
    addressSpace: { addressPrefixes: ['10.20.0.0/16'] }
    subnets: [
      {
        name: 'app'
        properties: {
          addressPrefix: '10.20.1.0/24'
          delegations: [{ name: 'app', properties: { serviceName: 'Microsoft.Web/serverFarms' } }]
        }
      }
      {
        name: 'database'
        properties: {
          addressPrefix: '10.20.2.0/24'
          delegations: [{ name: 'database', properties: { serviceName: 'Microsoft.DBforPostgreSQL/flexibleServers' } }]
          // Azure adds it for the database's log, and a redeploy would take it away again.
          serviceEndpoints: [{ service: 'Microsoft.Storage' }]
        }
      }
    ]
  }
}

resource zone 'Microsoft.Network/privateDnsZones@2020-06-01' = {
  name: '${name}.private.postgres.database.azure.com'
  location: 'global'

  resource link 'virtualNetworkLinks' = {
    name: name
    location: 'global'
    properties: { registrationEnabled: false, virtualNetwork: { id: network.id } }
  }
}

resource postgres 'Microsoft.DBforPostgreSQL/flexibleServers@2022-12-01' = {
  name: '${name}-database'
  location: location
  sku: { name: 'Standard_B1ms', tier: 'Burstable' }
  properties: {
    version: '15'
    administratorLogin: 'weir'
    administratorLoginPassword: postgresPassword
    storage: { storageSizeGB: 32 }
    network: { delegatedSubnetResourceId: '${network.id}/subnets/database', privateDnsZoneArmResourceId: zone.id }
  }
  dependsOn: [zone::link]

  resource database 'databases' = {
    name: 'weir'
  }
}

resource plan 'Microsoft.Web/serverfarms@2022-09-01' = {
  name: '${name}-plan'
  location: location
  kind: 'linux'
  sku: { name: 'B1', capacity: 1 }
  properties: { reserved: true }
}

// No appSettings here: naming them would wipe the operator's before they could be read.
resource site 'Microsoft.Web/sites@2022-09-01' = {
  name: name
  location: location
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    clientAffinityEnabled: false
    virtualNetworkSubnetId: '${network.id}/subnets/app'
    siteConfig: {
      linuxFxVersion: 'DOCKER|${image}'
      alwaysOn: true
      webSocketsEnabled: true
      healthCheckPath: '/ready'
      ftpsState: 'Disabled'
      minTlsVersion: '1.2'
    }
  }
}

// On Linux this is what keeps the container's output, which has the link for the first Owner.
resource logs 'Microsoft.Web/sites/config@2022-09-01' = {
  parent: site
  name: 'logs'
  properties: { httpLogs: { fileSystem: { enabled: true, retentionInDays: 7, retentionInMb: 35 } } }
}

// A module, since one template cannot both read and write the same resource.
module settings 'app-settings.bicep' = {
  name: '${name}-settings'
  params: {
    siteName: site.name
    existing: list('${site.id}/config/appsettings', '2022-09-01').properties
    owned: {
      WEBSITES_PORT: '8080'
      // Above the four minutes for which Azure's front end may keep a connection.
      Server__KeepAliveSeconds: '250'
      Server__PublicUrl: 'https://${site.properties.defaultHostName}'
      Database__Url: 'postgres://weir:${uriComponent(postgresPassword)}@${postgres.properties.fullyQualifiedDomainName}/${postgres::database.name}?sslmode=verify-full'
      RateLimiting__TrustForwardedForHeader: 'true'
    }
  }
  dependsOn: [logs]
}

output url string = 'https://${site.properties.defaultHostName}'
