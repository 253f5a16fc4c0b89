// @grafana/runtime exists only inside a Grafana server. The libraries need it for exemplar links alone.
export const getDataSourceSrv = () => undefined;
